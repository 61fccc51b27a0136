"""Which schema.org types are kinds of which, for the types that pages are about. From https://schema.org."""

from __future__ import annotations

import re
from functools import cache

_CHILDREN = {
    parent: children.split()
    for parent, children in re.findall(r"(\w+):(.*(?:\n .*)*)", """
Accommodation: Apartment CampingPitch House Room Suite
AdministrativeArea: City Country SchoolDistrict State
AggregateRating: EmployerAggregateRating
Article: AdvertiserContentArticle NewsArticle Report SatiricalArticle ScholarlyArticle SocialMediaPosting
  TechArticle
AudioObject: AudioObjectSnapshot Audiobook
AutomotiveBusiness: AutoBodyShop AutoDealer AutoPartsStore AutoRental AutoRepair AutoWash GasStation
  MotorcycleDealer MotorcycleRepair
BankAccount: DepositAccount
BlogPosting: LiveBlogPosting
BodyOfWater: Canal LakeBodyOfWater OceanBodyOfWater Pond Reservoir RiverBodyOfWater SeaBodyOfWater Waterfall
Book: Audiobook
BroadcastService: RadioBroadcastService
Church: CatholicChurch
CivicStructure: Airport Aquarium Beach BoatTerminal Bridge BusStation BusStop Campground Cemetery
  Crematorium EducationalOrganization EventVenue FireStation GovernmentBuilding Hospital MovieTheater Museum
  MusicVenue Park ParkingFacility PerformingArtsTheater PlaceOfWorship Playground PoliceStation PublicToilet
  RVPark StadiumOrArena SubwayStation TaxiStand TrainStation Zoo
CollectionPage: MediaGallery
Comment: Answer CorrectionComment Question
CreativeWork: Article Book Comment Course CreativeWorkSeries Dataset Episode HowTo MediaObject Movie
  MusicPlaylist MusicRecording Review SoftwareApplication VisualArtwork WebPage
CreativeWorkSeries: BookSeries MovieSeries Periodical PodcastSeries RadioSeries TVSeries VideoGameSeries
CriticReview: ReviewNewsArticle
DataFeed: CompleteDataFeed
Dataset: DataFeed
EducationalOrganization: CollegeOrUniversity ElementarySchool HighSchool MiddleSchool Preschool School
EmergencyService: FireStation Hospital PoliceStation
EntertainmentBusiness: AdultEntertainment AmusementPark ArtGallery Casino ComedyClub MovieTheater NightClub
Episode: PodcastEpisode RadioEpisode TVEpisode
Event: BusinessEvent ChildrensEvent ComedyEvent CourseInstance DanceEvent DeliveryEvent EducationEvent
  EventSeries ExhibitionEvent Festival FoodEvent Hackathon LiteraryEvent MusicEvent PublicationEvent
  SaleEvent ScreeningEvent SocialEvent SportsEvent TheaterEvent UserInteraction VisualArtsEvent
FinancialProduct: BankAccount CurrencyConversionService InvestmentOrDeposit LoanOrCredit PaymentCard
  PaymentService
FinancialService: AccountingService AutomatedTeller BankOrCreditUnion InsuranceAgency
FoodEstablishment: Bakery BarOrPub Brewery CafeOrCoffeeShop Distillery FastFoodRestaurant IceCreamShop
  Restaurant Winery
GovernmentBuilding: CityHall Courthouse DefenceEstablishment Embassy LegislativeBuilding
GovernmentOffice: PostOffice
HealthAndBeautyBusiness: BeautySalon DaySpa HairSalon HealthClub NailSalon TattooParlor
HomeAndConstructionBusiness: Electrician GeneralContractor HVACBusiness HousePainter Locksmith MovingCompany
  Plumber RoofingContractor
House: SingleFamilyResidence
HowTo: Recipe
ImageObject: Barcode ImageObjectSnapshot
InvestmentOrDeposit: BrokerageAccount DepositAccount InvestmentFund
ItemList: BreadcrumbList HowToSection HowToStep OfferCatalog
Landform: BodyOfWater Continent Mountain Volcano
LegalService: Attorney Notary
LoanOrCredit: CreditCard MortgageLoan
LocalBusiness: AnimalShelter ArchiveOrganization AutomotiveBusiness ChildCare Dentist DryCleaningOrLaundry
  EmergencyService EmploymentAgency EntertainmentBusiness FinancialService FoodEstablishment
  GovernmentOffice HealthAndBeautyBusiness HomeAndConstructionBusiness InternetCafe LegalService Library
  LodgingBusiness MedicalBusiness ProfessionalService RadioStation RealEstateAgent RecyclingCenter
  SelfStorage ShoppingCenter SportsActivityLocation Store TelevisionStation TouristInformationCenter
  TravelAgency
LodgingBusiness: BedAndBreakfast Campground Hostel Hotel Motel Resort VacationRental
MediaGallery: ImageGallery VideoGallery
MediaObject: AmpStory AudioObject DataDownload ImageObject LegislationObject MusicVideoObject TextObject
  VideoObject
MedicalBusiness: CommunityHealth Dentist Dermatology DietNutrition Emergency Geriatric Gynecologic
  MedicalClinic Midwifery Nursing Obstetric Oncologic Optician Optometric Otolaryngologic Pediatric Pharmacy
  Physician Physiotherapy PlasticSurgery Podiatric PrimaryCare Psychiatric PublicHealth
MedicalClinic: CovidTestingFacility
MedicalOrganization: Dentist DiagnosticLab Hospital MedicalClinic Pharmacy Physician VeterinaryCare
MusicPlaylist: MusicAlbum MusicRelease
NewsArticle: AnalysisNewsArticle AskPublicNewsArticle BackgroundNewsArticle OpinionNewsArticle
  ReportageNewsArticle ReviewNewsArticle
Offer: AggregateOffer OfferForLease OfferForPurchase
OnlineBusiness: OnlineStore
Organization: Airline Consortium Corporation EducationalOrganization FundingScheme GovernmentOrganization
  LibrarySystem LocalBusiness MedicalOrganization NGO NewsMediaOrganization OnlineBusiness PerformingGroup
  PoliticalParty Project ResearchOrganization SearchRescueOrganization SportsOrganization WorkersUnion
PaymentCard: CreditCard
PerformingGroup: DanceGroup MusicGroup TheaterGroup
Periodical: ComicSeries Newspaper
Physician: IndividualPhysician PhysiciansOffice
Place: Accommodation AdministrativeArea CivicStructure Landform LandmarksOrHistoricalBuildings LocalBusiness
  Residence TouristAttraction TouristDestination
PlaceOfWorship: BuddhistTemple Church HinduTemple Mosque Synagogue
PriceSpecification: CompoundPriceSpecification DeliveryChargeSpecification PaymentChargeSpecification
  UnitPriceSpecification
Product: DietarySupplement Drug IndividualProduct ProductCollection ProductGroup ProductModel SomeProducts
  Vehicle
Project: FundingAgency ResearchProject
PublicationEvent: BroadcastEvent OnDemandEvent
Rating: AggregateRating EndorsementRating
Residence: ApartmentComplex GatedResidenceCommunity
Resort: SkiResort
Review: ClaimReview CriticReview EmployerReview MediaReview Recommendation UserReview
Room: HotelRoom MeetingRoom
ScholarlyArticle: MedicalScholarlyArticle
Service: BroadcastService CableOrSatelliteService FinancialProduct FoodService GovernmentService Taxi
  TaxiService WebAPI
SocialMediaPosting: BlogPosting DiscussionForumPosting
SoftwareApplication: MobileApplication VideoGame WebApplication
SportsActivityLocation: BowlingAlley ExerciseGym GolfCourse HealthClub PublicSwimmingPool SkiResort
  SportsClub StadiumOrArena TennisComplex
SportsOrganization: SportsTeam
Store: AutoPartsStore BikeStore BookStore ClothingStore ComputerStore ConvenienceStore DepartmentStore
  ElectronicsStore Florist FurnitureStore GardenStore GroceryStore HardwareStore HobbyShop HomeGoodsStore
  JewelryStore LiquorStore MensClothingStore MobilePhoneStore MovieRentalStore MusicStore
  OfficeEquipmentStore OutletStore PawnShop PetStore ShoeStore SportingGoodsStore TireShop ToyStore
  WholesaleStore
TechArticle: APIReference
UserInteraction: UserBlocks UserCheckins UserComments UserDownloads UserLikes UserPageVisits UserPlays
  UserPlusOnes UserTweets
Vehicle: BusOrCoach Car Motorcycle MotorizedBicycle
VideoObject: VideoObjectSnapshot
WebPage: AboutPage CheckoutPage CollectionPage ContactPage FAQPage ItemPage MedicalWebPage ProfilePage
  QAPage RealEstateListing SearchResultsPage
""".lower())
}  # fmt: skip


@cache
def kinds_of(name: str) -> frozenset[str]:
    """Return a type and all its subtypes, in lower case."""
    return frozenset([name.lower()]).union(*map(kinds_of, _CHILDREN.get(name.lower(), ())))
